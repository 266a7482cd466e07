"use strict";(self.rspackChunkjupyter_nbagent=self.rspackChunkjupyter_nbagent||[]).push([[0],{19(r,e,n){var t=n(20),o=n.n(t),a=n(21),i=(n.n(a))()(o());i.push([r.id,`.nbagent-strip {
  margin: 4px 0 2px calc(var(--jp-cell-prompt-width) + var(--jp-cell-collapser-width));
  color: var(--jp-ui-font-color1);
  font-family: var(--jp-ui-font-family);
  font-size: var(--jp-ui-font-size1);
}

.nbagent-stale {
  padding: 2px 8px;
  border-left: 3px solid var(--jp-warn-color1);
  background: color-mix(in srgb, var(--jp-warn-color1) 12%, transparent);
}

.nbagent-lost {
  display: flex;
  gap: 8px;
  align-items: center;
  justify-content: space-between;
  padding: 6px 8px;
}

.nbagent-proposal {
  border: 1px solid var(--jp-brand-color1);
  border-radius: 4px;
}

.nbagent-proposal header {
  display: flex;
  gap: 8px;
  align-items: center;
  padding: 4px 8px;
}

.nbagent-proposal-title {
  flex: 1;
}

.nbagent-strip button {
  flex: none;
  padding: 3px 12px;
  border: 1px solid var(--jp-border-color1);
  border-radius: 3px;
  background: var(--jp-layout-color1);
  color: inherit;
  cursor: pointer;
}

.nbagent-strip button.nbagent-accept {
  border-color: var(--jp-brand-color1);
  background: var(--jp-brand-color1);
  color: var(--jp-ui-inverse-font-color1);
}

.nbagent-proposal pre {
  margin: 0;
  padding: 0 8px;
  font-family: var(--jp-code-font-family);
  font-size: var(--jp-code-font-size);
  line-height: var(--jp-code-line-height);
  white-space: pre-wrap;
  overflow-wrap: anywhere;
}

.nbagent-added {
  background: color-mix(in srgb, var(--jp-success-color1) 22%, transparent);
}

.nbagent-removed {
  background: color-mix(in srgb, var(--jp-error-color1) 18%, transparent);
}

.nbagent-magic,
.nbagent-magic span {
  color: var(--jp-mirror-editor-meta-color);
}

.nbagent-variable,
.nbagent-variable span {
  border-radius: 3px;
  background: color-mix(in srgb, var(--jp-brand-color1) 16%, transparent);
  color: var(--jp-mirror-editor-def-color);
}
`,""]),n.d(e,{},{A:i})},21(r){r.exports=function(r){var e=[];return e.toString=function(){return this.map(function(e){var n="",t=void 0!==e[5];return e[4]&&(n+="@supports (".concat(e[4],") {")),e[2]&&(n+="@media ".concat(e[2]," {")),t&&(n+="@layer".concat(e[5].length>0?" ".concat(e[5]):""," {")),n+=r(e),t&&(n+="}"),e[2]&&(n+="}"),e[4]&&(n+="}"),n}).join("")},e.i=function(r,n,t,o,a){"string"==typeof r&&(r=[[null,r,void 0]]);var i={};if(t)for(var c=0;c<this.length;c++){var p=this[c][0];null!=p&&(i[p]=!0)}for(var s=0;s<r.length;s++){var l=[].concat(r[s]);t&&i[l[0]]||(void 0!==a&&(void 0===l[5]||(l[1]="@layer".concat(l[5].length>0?" ".concat(l[5]):""," {").concat(l[1],"}")),l[5]=a),n&&(l[2]&&(l[1]="@media ".concat(l[2]," {").concat(l[1],"}")),l[2]=n),o&&(l[4]?(l[1]="@supports (".concat(l[4],") {").concat(l[1],"}"),l[4]=o):l[4]="".concat(o)),e.push(l))}},e}},20(r){r.exports=function(r){return r[1]}},12(r,e,n){n.r(e);var t=n(13),o=n.n(t),a=n(14),i=n.n(a),c=n(15),p=n.n(c),s=n(16),l=n.n(s),d=n(17),u=n.n(d),f=n(18),v=n.n(f),b=n(19),g={};g.styleTagTransform=v(),g.setAttributes=l(),g.insert=p().bind(null,"head"),g.domAPI=i(),g.insertStyleElement=u(),o()(b.A,g);let m=b.A&&b.A.locals?b.A.locals:void 0;n.d(e,{},{default:m})},13(r){var e=[];function n(r){for(var n=-1,t=0;t<e.length;t++)if(e[t].identifier===r){n=t;break}return n}function t(r,t){for(var o={},a=[],i=0;i<r.length;i++){var c=r[i],p=t.base?c[0]+t.base:c[0],s=o[p]||0,l="".concat(p," ").concat(s);o[p]=s+1;var d=n(l),u={css:c[1],media:c[2],sourceMap:c[3],supports:c[4],layer:c[5]};if(-1!==d)e[d].references++,e[d].updater(u);else{var f=function(r,e){var n=e.domAPI(e);return n.update(r),function(e){e?(e.css!==r.css||e.media!==r.media||e.sourceMap!==r.sourceMap||e.supports!==r.supports||e.layer!==r.layer)&&n.update(r=e):n.remove()}}(u,t);t.byIndex=i,e.splice(i,0,{identifier:l,updater:f,references:1})}a.push(l)}return a}r.exports=function(r,o){var a=t(r=r||[],o=o||{});return function(r){r=r||[];for(var i=0;i<a.length;i++){var c=n(a[i]);e[c].references--}for(var p=t(r,o),s=0;s<a.length;s++){var l=n(a[s]);0===e[l].references&&(e[l].updater(),e.splice(l,1))}a=p}}},15(r){var e={};r.exports=function(r,n){var t=function(r){if(void 0===e[r]){var n=document.querySelector(r);if(window.HTMLIFrameElement&&n instanceof window.HTMLIFrameElement)try{n=n.contentDocument.head}catch(r){n=null}e[r]=n}return e[r]}(r);if(!t)throw Error("Couldn't find a style target. This probably means that the value for the 'insert' parameter is invalid.");t.appendChild(n)}},17(r){r.exports=function(r){var e=document.createElement("style");return r.setAttributes(e,r.attributes),r.insert(e,r.options),e}},16(r,e,n){r.exports=function(r){var e=n.nc;e&&r.setAttribute("nonce",e)}},14(r){r.exports=function(r){if("u"<typeof document)return{update:function(){},remove:function(){}};var e=r.insertStyleElement(r);return{update:function(n){var t,o,a;t="",n.supports&&(t+="@supports (".concat(n.supports,") {")),n.media&&(t+="@media ".concat(n.media," {")),(o=void 0!==n.layer)&&(t+="@layer".concat(n.layer.length>0?" ".concat(n.layer):""," {")),t+=n.css,o&&(t+="}"),n.media&&(t+="}"),n.supports&&(t+="}"),(a=n.sourceMap)&&"u">typeof btoa&&(t+="\n/*# sourceMappingURL=data:application/json;base64,".concat(btoa(unescape(encodeURIComponent(JSON.stringify(a))))," */")),r.styleTagTransform(t,e,r.options)},remove:function(){var r;null===(r=e).parentNode||r.parentNode.removeChild(r)}}}},18(r){r.exports=function(r,e){if(e.styleSheet)e.styleSheet.cssText=r;else{for(;e.firstChild;)e.removeChild(e.firstChild);e.appendChild(document.createTextNode(r))}}}}]);